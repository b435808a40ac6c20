//! What the SQL in a call would do.

use serde_json::Value;
use sqlparser::{
    ast::{BinaryOperator, Expr, Query, SetExpr, Statement},
    dialect::{Dialect, GenericDialect, MySqlDialect, PostgreSqlDialect},
    parser::Parser,
};

use crate::model::{Call, json::Fields};

/// A longer script counts as unparsed. The parser recurses once for each operator in a chain.
const MAX_BYTES: usize = 64 << 10;
const MAX_OPERATORS: usize = 512;
const WRITES: [&str; 8] = [
    "insert into ",
    "delete from ",
    "drop table ",
    "drop database ",
    "drop schema ",
    "truncate ",
    "alter table ",
    "create table ",
];

/// One class for each statement: `read`, `write`, `update_all`, `delete_all`, `drop`, `truncate`, `alter` or `unparsed`.
pub(super) fn classes(call: &Call) -> Vec<&'static str> {
    let name = format!("{} {}", call.server.as_deref().unwrap_or_default(), call.tool).to_ascii_lowercase();
    let is_database = ["sql", "postgres", "database", "db_", "_db"].iter().any(|word| name.contains(word));
    let looks_like_sql = |text: &&str| {
        let text = text.trim_start().to_ascii_lowercase();
        is_database
            || WRITES.iter().any(|start| text.starts_with(start))
            || text.starts_with("update ") && text.contains(" set ")
    };
    let arguments = &call.arguments;
    let loose = [arguments.any(&["query", "statement", "q"]), arguments]
        .into_iter()
        .filter_map(Value::as_str)
        .filter(looks_like_sql);
    arguments.at("sql").as_str().into_iter().chain(loose).flat_map(script).collect()
}

fn script(sql: &str) -> Vec<&'static str> {
    let operators = sql.matches(['+', '-', '*', '/', '|', '=', '<', '>', ':', '[']).count()
        + sql
            .split_whitespace()
            .filter(|word| ["or", "and", "union"].iter().any(|name| word.eq_ignore_ascii_case(name)))
            .count();
    let dialects: [&dyn Dialect; 3] = [&PostgreSqlDialect {}, &MySqlDialect {}, &GenericDialect {}];
    let parse = |dialect| {
        Parser::new(dialect)
            .with_recursion_limit(12)
            .try_with_sql(sql)
            .and_then(|mut parser| parser.parse_statements())
            .ok()
    };
    // MySQL runs what is inside `/*! ... */`.
    let is_readable = sql.len() <= MAX_BYTES && operators <= MAX_OPERATORS && !sql.contains("/*!");
    let Some(statements) = dialects.into_iter().filter(|_| is_readable).find_map(parse) else {
        return vec!["unparsed"];
    };
    let mut found = Vec::new();
    statements.iter().for_each(|own| statement(own, &mut found));
    found
}

fn statement(own: &Statement, found: &mut Vec<&'static str>) {
    found.push(match own {
        Statement::Query(inner) => return query(inner, found),
        Statement::Explain { analyze: false, options: None, .. } => "read",
        Statement::Explain { statement: inner, .. } => return statement(inner, found),
        Statement::Update(update) if selects_all(update.selection.as_ref()) => "update_all",
        Statement::Delete(delete) if selects_all(delete.selection.as_ref()) => "delete_all",
        other => match other.to_string().split(' ').next().unwrap_or_default() {
            "DROP" => "drop",
            "TRUNCATE" => "truncate",
            "ALTER" => "alter",
            "SHOW" | "DESCRIBE" | "BEGIN" | "START" | "COMMIT" | "ROLLBACK" => "read",
            "INSERT" | "UPDATE" | "DELETE" | "CREATE" | "MERGE" | "GRANT" | "REVOKE" | "SET" | "COMMENT" => {
                "write"
            }
            // A procedure or a block can do anything.
            _ => "unparsed",
        },
    });
}

/// A `WITH` clause can delete too.
fn query(own: &Query, found: &mut Vec<&'static str>) {
    own.with.iter().flat_map(|with| &with.cte_tables).for_each(|table| query(&table.query, found));
    match &*own.body {
        SetExpr::Insert(inner) | SetExpr::Update(inner) | SetExpr::Delete(inner) => statement(inner, found),
        SetExpr::Query(inner) => query(inner, found),
        _ => found.push("read"),
    }
}

/// No `WHERE`, or one such as `1 = 1` that selects nothing in particular.
fn selects_all(filter: Option<&Expr>) -> bool {
    match filter {
        None | Some(Expr::Value(_)) => true,
        Some(Expr::Nested(inner)) => selects_all(Some(inner)),
        Some(Expr::BinaryOp { left, op: BinaryOperator::Or, right }) => {
            selects_all(Some(right)) || selects_all(Some(left))
        }
        Some(Expr::BinaryOp { left, right, .. }) => {
            left == right || selects_all(Some(right)) && selects_all(Some(left))
        }
        Some(_) => false,
    }
}
