"""What text means: numbers, dates or words, decided for a whole column."""
