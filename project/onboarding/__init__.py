"""Employee onboarding, drawn in a modelling tool."""
