//! What a condition reads and compares, from its syntax tree. A misspelt name or word would never match.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};

const COMPARISONS: [&str; 4] = [operators::EQUALS, operators::NOT_EQUALS, operators::IN, "like"];
const LISTS_OF_CALLS: [&str; 3] = ["prior", "earlier", "commands"];
/// A call chooses how long the lists in these are.
const OWN_VALUES: [&str; 3] = ["args", "result", "content"];

/// A variable and the fields that are selected from it, such as `action.kind`.
pub(super) struct Reference<'a> {
    pub path: Vec<&'a str>,
    /// If the variable is a loop's, the name of the list that it goes over,
    /// which is empty for any other expression.
    pub item_of: Option<&'a str>,
    /// Whether it is only asked for with `has`.
    pub is_tested: bool,
}

#[derive(Default)]
pub(super) struct ExpressionAnalysis<'a> {
    pub references: Vec<Reference<'a>>,
    /// The regular expressions that are given as literals.
    pub patterns: Vec<&'a str>,
    /// How many loops over a call's own lists are inside one another.
    pub nested_loops: u32,
    /// Each field of a call that is compared with a literal, and that literal.
    comparisons: Vec<(&'a str, &'a str)>,
    /// The variable and the list of each loop around the expression being visited.
    loops: Vec<(&'a str, Vec<&'a str>)>,
}

impl<'a> ExpressionAnalysis<'a> {
    pub(super) fn of(expression: &'a IdedExpr) -> Self {
        let mut analysis = Self::default();
        analysis.visit(expression);
        analysis
    }

    /// The literals that are compared with any of `fields` of the call, of an earlier call or of a command.
    pub(super) fn compared_with(&self, fields: &[&str]) -> Vec<String> {
        let matching = self.comparisons.iter().filter(|(field, _)| fields.contains(field));
        matching.map(|(_, literal)| (*literal).to_owned()).collect()
    }

    pub(super) fn reads(&self, path: &[&str]) -> bool {
        self.references.iter().any(|reference| reference.path.starts_with(path))
    }

    fn reference(&self, expression: &'a IdedExpr) -> Option<Reference<'a>> {
        let path = path_of(expression)?;
        let list = self
            .loops
            .iter()
            .rfind(|(variable, _)| Some(variable) == path.first())
            .map(|(_, list)| list.as_slice());
        let item_of = list.map(|list| if let [name] = list { *name } else { "" });
        Some(Reference {
            path,
            item_of,
            is_tested: matches!(&expression.expr, Expr::Select(select) if select.test),
        })
    }

    fn visit(&mut self, expression: &'a IdedExpr) {
        if let Some(reference) = self.reference(expression) {
            return self.references.push(reference);
        }
        match &expression.expr {
            Expr::Call(call) => self.visit_call(call),
            Expr::Comprehension(each) => {
                self.visit(&each.iter_range);
                self.loops.push((&each.iter_var, path_of(&each.iter_range).unwrap_or_default()));
                let over_call_lists = self
                    .loops
                    .iter()
                    .filter(|(_, list)| list.first().is_some_and(|root| OWN_VALUES.contains(root)));
                self.nested_loops = self.nested_loops.max(over_call_lists.count() as u32);
                self.visit(&each.loop_step);
                self.loops.pop();
            }
            Expr::List(list) => list.elements.iter().for_each(|item| self.visit(item)),
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.visit(&entry.key);
                        self.visit(&entry.value);
                    }
                }
            }
            Expr::Select(select) => self.visit(&select.operand),
            _ => {}
        }
    }

    fn visit_call(&mut self, call: &'a CallExpr) {
        if matches!(&*call.func_name, "matches" | "found") {
            self.patterns.extend(call.args.last().into_iter().flat_map(literals));
        }
        let field_of_a_call = |argument: &'a IdedExpr| match self.reference(argument)? {
            Reference { path, item_of: None, .. } if path.first() == Some(&"action") => path.get(1).copied(),
            Reference { path, item_of: Some(list), .. } if LISTS_OF_CALLS.contains(&list) => {
                path.get(1).copied()
            }
            _ => None,
        };
        if COMPARISONS.contains(&&*call.func_name)
            && let Some(field) = call.args.iter().find_map(field_of_a_call)
        {
            let words = call.args.iter().flat_map(literals).filter(|word| !word.contains('*'));
            self.comparisons.extend(words.map(|word| (field, word)));
        }
        call.target.as_deref().into_iter().chain(&call.args).for_each(|inner| self.visit(inner));
    }
}

fn path_of(expression: &IdedExpr) -> Option<Vec<&str>> {
    match &expression.expr {
        Expr::Ident(name) => Some(vec![name]),
        Expr::Select(select) => Some([path_of(&select.operand)?, vec![&select.field]].concat()),
        _ => None,
    }
}

fn literals(expression: &IdedExpr) -> Vec<&str> {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => vec![text.inner()],
        Expr::List(list) => list.elements.iter().flat_map(literals).collect(),
        _ => Vec::new(),
    }
}
