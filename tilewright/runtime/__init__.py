"""Runs a program's steps on a back end and on the host."""
