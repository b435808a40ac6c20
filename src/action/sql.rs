//! What SQL would do.

use sqlparser::{
    ast::{self, BinaryOperator, Expr, Query, SetExpr},
    dialect::{BigQueryDialect, Dialect, GenericDialect, MsSqlDialect, MySqlDialect, PostgreSqlDialect},
    parser::Parser,
};

use super::stack;

const MAX_BYTES: usize = 256 << 10;
/// A chain of operators is a tree of that depth.
const MAX_OPERATORS: usize = 4096;
const MAX_NESTING: usize = 40;
const READ_VERBS: [&str; 7] = ["select", "with", "show", "explain", "describe", "begin", "pragma"];
const WRITE_VERBS: [&str; 11] = [
    "insert", "update", "delete", "drop", "truncate", "alter", "create", "grant", "revoke", "merge",
    "replace",
];
/// Words between a statement's verb and the name of its table.
const LEADING_WORDS: [&str; 12] =
    ["INTO", "FROM", "TABLE", "INDEX", "VIEW", "DATABASE", "SCHEMA", "IF", "NOT", "EXISTS", "OR", "ONLY"];

/// What a rule sees of a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Read,
    Write,
    UpdateAll,
    DeleteAll,
    Drop,
    Truncate,
    Alter,
    Unparsed,
}

impl Class {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::UpdateAll => "update_all",
            Self::DeleteAll => "delete_all",
            Self::Drop => "drop",
            Self::Truncate => "truncate",
            Self::Alter => "alter",
            Self::Unparsed => "unparsed",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Statement {
    pub class: Class,
    /// Its verb and its table, like a tool's name: `DELETE_orders`.
    pub(super) name: String,
}

impl Statement {
    pub(super) const READ: Self = Self { class: Class::Read, name: String::new() };

    fn new(class: Class, text: &str) -> Self {
        let is_name = |word: &&str| !LEADING_WORDS.iter().any(|leading| leading.eq_ignore_ascii_case(word));
        let words: Vec<&str> =
            text.split([' ', '\n', '(']).filter(|word| !word.is_empty()).filter(is_name).take(2).collect();
        Self { class, name: words.join("_").replace('.', "_") }
    }
}

pub(super) fn starts_like_sql(text: &str) -> bool {
    let first =
        text.split_whitespace().next().unwrap_or_default().trim_start_matches('(').to_ascii_lowercase();
    READ_VERBS.contains(&first.as_str())
        || WRITE_VERBS.contains(&first.as_str())
        || text.trim_start().starts_with("--")
        || text.trim_start().starts_with("/*")
}

/// The statements of a script, or one that is [`Class::Unparsed`].
pub(super) fn parse(sql: &str) -> Vec<Statement> {
    let is_joining =
        |word: &&str| ["or", "and", "union", "not", "case"].iter().any(|own| word.eq_ignore_ascii_case(own));
    let operators = sql.matches(['+', '-', '*', '/', '|', '=', '<', '>', ':', '[', '(']).count()
        + sql.split_whitespace().filter(is_joining).count();
    // MySQL runs what is inside `/*! ... */`.
    let is_readable = sql.len() <= MAX_BYTES && operators <= MAX_OPERATORS && !sql.contains("/*!");
    // One level of SQL takes the stack of several in a shell script.
    let parsed = if is_readable { stack::with_room_for(operators * 4, || in_any_dialect(sql)) } else { None };
    parsed.flatten().unwrap_or_else(|| vec![Statement::new(Class::Unparsed, sql)])
}

fn in_any_dialect(sql: &str) -> Option<Vec<Statement>> {
    let dialects: [&dyn Dialect; 5] =
        [&PostgreSqlDialect {}, &MySqlDialect {}, &GenericDialect {}, &MsSqlDialect {}, &BigQueryDialect {}];
    let parsed = dialects.into_iter().find_map(|dialect| {
        Parser::new(dialect).with_recursion_limit(MAX_NESTING).try_with_sql(sql).ok()?.parse_statements().ok()
    })?;
    let mut found = Vec::new();
    parsed.iter().for_each(|statement| add_statement(statement, &mut found));
    Some(found)
}

fn add_statement(statement: &ast::Statement, found: &mut Vec<Statement>) {
    match statement {
        ast::Statement::Query(query) => return add_query(query, found),
        ast::Statement::Explain { analyze: false, options: None, .. } => return found.push(Statement::READ),
        ast::Statement::Explain { statement: explained, .. } => return add_statement(explained, found),
        _ => {}
    }
    let text = statement.to_string();
    let class = match statement {
        ast::Statement::Update(update) if selects_all(update.selection.as_ref()) => Class::UpdateAll,
        ast::Statement::Delete(delete) if selects_all(delete.selection.as_ref()) => Class::DeleteAll,
        _ => match text.split(' ').next().unwrap_or_default() {
            "DROP" => Class::Drop,
            "TRUNCATE" => Class::Truncate,
            "ALTER" | "RENAME" => Class::Alter,
            "SHOW" | "DESCRIBE" | "DESC" | "USE" | "BEGIN" | "START" | "COMMIT" | "ROLLBACK" => Class::Read,
            "PRAGMA" if !text.contains('=') => Class::Read,
            "INSERT" | "UPDATE" | "DELETE" | "CREATE" | "MERGE" | "REPLACE" | "GRANT" | "REVOKE" | "SET"
            | "COMMENT" => Class::Write,
            // A procedure or a block can do anything.
            _ => Class::Unparsed,
        },
    };
    found.push(Statement::new(class, &text));
}

/// A `WITH` clause can delete too.
fn add_query(query: &Query, found: &mut Vec<Statement>) {
    query.with.iter().flat_map(|with| &with.cte_tables).for_each(|table| add_query(&table.query, found));
    match &*query.body {
        SetExpr::Insert(inner) | SetExpr::Update(inner) | SetExpr::Delete(inner) => {
            add_statement(inner, found)
        }
        SetExpr::Query(inner) => add_query(inner, found),
        _ => found.push(Statement::READ),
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

#[cfg(test)]
mod tests {
    use super::*;

    fn last_class(sql: &str) -> Class {
        parse(sql).last().unwrap().class
    }

    #[test]
    fn a_statement_is_classed_by_what_it_would_do() {
        for (sql, class) in [
            ("select 'drop table a'", Class::Read),
            ("SELECT TOP 5 * FROM [dbo].[orders]", Class::Read),
            ("UPDATE a SET b = 1 WHERE id = 2", Class::Write),
            ("update a set b = 1 where 1 = 1", Class::UpdateAll),
            ("/* tidy */ DELETE FROM a", Class::DeleteAll),
            ("select 1; drop table a", Class::Drop),
            ("selec 1", Class::Unparsed),
        ] {
            assert_eq!(last_class(sql), class, "{sql}");
        }
    }

    #[test]
    fn a_delete_inside_a_with_clause_counts() {
        assert_eq!(
            parse("WITH gone AS (DELETE FROM a RETURNING id) SELECT * FROM gone")[0].class,
            Class::DeleteAll
        );
    }

    #[test]
    fn deep_nesting_and_long_chains_do_not_overflow_the_stack() {
        assert_eq!(last_class(&format!("select {}1{}", "(".repeat(2000), ")".repeat(2000))), Class::Unparsed);
        assert_eq!(
            last_class(&format!("delete from a where {} b = 1", "b = 2 or ".repeat(2000))),
            Class::Write
        );
    }
}
