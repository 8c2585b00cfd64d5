"""Text for the agent, within a budget. It reads the results of the features, and calls none of them."""
