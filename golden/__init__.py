"""Reference models: what the machine and PTO programs compute."""
