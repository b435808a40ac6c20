# PostgreSQL, MySQL and SQLite servers. An entry with no kind takes it from the statement.
format: 1
server: ["*postgres*", "*mysql*", "*sqlite*", sql]
tools:
  - tool: [execute_sql, query, write_query]
  - tool: [read_query, explain_query, "list_*", "get_*", "describe_*", "analyze_*"]
    kind: read
