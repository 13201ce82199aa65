"""Reproduction of the BBSHR and BSH papers (`reproduce`), and evaluation on a collection's labels (`own_labels`)."""
