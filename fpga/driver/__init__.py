"""The C driver, and programs in the form that it takes."""
