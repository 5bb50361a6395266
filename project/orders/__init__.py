"""Order fulfilment: stock, a payment that arrives as a message, and shipping as a child."""
