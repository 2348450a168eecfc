"""One harness for each proof. Each mounts components of `hw` as they are."""
