"""Earlier conversations, read from their transcripts."""
