"""An example support agent, traced with the public SDK, and the scripted model that drives it."""
