"""Where draws come from: seeded streams, users' files and 3GPP models."""
