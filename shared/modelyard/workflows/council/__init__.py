"""Councils: several models draft, rank each other blind, and a chairman concludes."""
