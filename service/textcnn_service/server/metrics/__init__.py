"""What the server reports to Prometheus. No label value comes from a request."""
