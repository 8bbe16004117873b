"""The functions that `import textcnn` offers, and that the commands call. Each loads its heavy parts as it runs."""
