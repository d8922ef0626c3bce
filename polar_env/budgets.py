"""Every memory budget, in bytes. Batches, blocks and buffers are sized from these."""

MIB = 2**20

READ_AHEAD = MIB // 4
"""The draws that an env makes before they are needed."""
FILE_CHUNK = 4 * MIB
"""The part of a file that is read or written at once."""
WORKING = 8 * MIB
"""The largest array of an agent that acts on a batch."""
CHUNK = 16 * MIB
"""The draws that are evaluated or validated together."""
REPLAY_BUFFER = 32 * MIB
"""The experience that off-policy RL keeps."""
HELD_RESULTS = 64 * MIB
"""The results that an evaluation keeps in memory; more go to a temporary file."""
SAVING = 256 * MIB
"""The room that a long evaluation must have left, for the libraries that save it."""
SIONNA_CHUNK = 64 * MIB
"""The paths of the 3GPP draws that are made together."""
ROLLOUT = 128 * MIB
"""The experience that RL collects in one iteration."""
VECTOR_ENV = 256 * MIB
"""One step's observations in a vector env."""
COVARIANCES = 256 * MIB
"""The covariances of the episodes that `polar-gnn` tracks at once."""
SEARCH = 512 * MIB
"""The tables of all the threads of one search."""
HELD_FILE = 512 * MIB
"""A file that must be held whole to be written."""
TRAINING_BATCH = 1024 * MIB
"""The activations of one gradient step."""
