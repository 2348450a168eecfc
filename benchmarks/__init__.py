"""`make bench`: cycles beside Vela, what each optimisation gains, and wall times."""
