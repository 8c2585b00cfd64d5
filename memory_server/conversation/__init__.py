"""What happens at each moment of a live conversation."""
