"""What one person may see and decide. The inbox shows it as pages, and the API as JSON."""
