"""`spanbook usage`: tokens and cost by period, or by any field or attribute."""
