"""`spanbook usage`: tokens and cost by period, model, project, agent or session."""
