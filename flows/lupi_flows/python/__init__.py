"""What stands between `import lupi` and the stages."""
