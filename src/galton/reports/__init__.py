"""A fit as pictures, tables for a paper, and one page that holds them all."""
