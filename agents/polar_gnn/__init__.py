"""`polar-gnn`: a graph network in plain torch, from an observation to an action."""
