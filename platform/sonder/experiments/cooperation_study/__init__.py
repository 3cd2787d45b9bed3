"""`sonder reproduce cooperation`: every scenario under every rule, and the report's claims."""
