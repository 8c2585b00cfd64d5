"""Text for the agent, within a budget."""
