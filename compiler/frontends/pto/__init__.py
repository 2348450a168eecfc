"""The front end for PTO programs: from verified operations to the back end's primitives."""
