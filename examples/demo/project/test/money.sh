expect 12.05 money 1205
