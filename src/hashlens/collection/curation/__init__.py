"""What a curator asks of the label models: predictions, suggestions, doubtful annotations and audits."""
