"""The Gymnasium envs, their forms and their rendering."""
