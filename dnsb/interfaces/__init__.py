"""What an agent, a kind of check and a command are. Shipped ones and outside ones are built alike."""
