"""Small circuits that the datapath is built from."""
