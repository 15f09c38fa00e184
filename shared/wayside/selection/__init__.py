"""Which updates enter the sum, and what the fleet remembers of each vehicle."""
