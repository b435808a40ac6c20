//! Finds the simplest guard that separates the states in which an agent acted from the rest.
//!
//! A guard is a list of alternatives, each a few clauses that must all hold. A beam search finds them one at
//! a time. A decision tree would not do, because a clause on a missing feature is false and so is its
//! opposite.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::share;
use crate::policy::spec::{Clause, Guard, Op, binding_in, number};

const MAX_CLAUSES: usize = 3;
const MAX_ALTERNATIVES: usize = 8;
const MAX_CATEGORIES: usize = 16;
const MAX_THRESHOLDS: usize = 32;
const BEAM_WIDTH: usize = 12;
const MAX_EXPANDED_VALUES: usize = 4;
const MIN_FLAGGED_CALLS: usize = 5;
const FOLDS: usize = 10;

/// One training example: what the agent knew, and whether it then acted.
pub(super) struct Row {
    pub features: BTreeMap<String, Value>,
    pub acted: bool,
    /// Null if it did not act.
    pub arguments: Value,
    /// Rows of one trace are held out together.
    pub trace: usize,
}

/// A set of rows, with one bit for each.
#[derive(Clone)]
struct RowSet(Vec<u64>);

/// A clause that the search may choose, with the rows that pass it.
struct Literal {
    clause: Clause,
    rows: RowSet,
    /// Breaks ties: a flag that a tool sets says more than a threshold that happens to fit.
    tie_break: f64,
    /// The thresholds on one feature in one direction form a family. The beam keeps only the best of each.
    family: usize,
}

struct Search {
    literals: Vec<Literal>,
    acted: RowSet,
    not_acted: RowSet,
    /// How many more rows a clause must get right to be added. This keeps the search from fitting noise.
    clause_penalty: f64,
}

impl RowSet {
    fn of(rows: &[&Row], test: impl Fn(&Row) -> bool) -> Self {
        Self(
            rows.chunks(64)
                .map(|chunk| chunk.iter().fold(0, |word, row| word << 1 | u64::from(test(row))))
                .collect(),
        )
    }

    fn with(&self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(ours, theirs)| combine(*ours, *theirs)).collect())
    }

    fn count_common(&self, other: &Self) -> f64 {
        self.0.iter().zip(&other.0).map(|(ours, theirs)| (ours & theirs).count_ones()).sum::<u32>().into()
    }
}

impl Row {
    fn passes(&self, clause: &Clause) -> bool {
        self.features.get(&clause.feature).and_then(|value| clause.test(value)) == Some(true)
    }

    pub(super) fn is_allowed_by(&self, guard: &Guard) -> bool {
        guard.decide(|feature| self.features.get(feature).cloned()) == Some(true)
    }
}

pub(super) fn threshold(value: f64) -> Value {
    let rounded = (value * 1e6).round() / 1e6;
    if rounded.fract() == 0.0 && rounded.abs() < 1e15 { (rounded as i64).into() } else { rounded.into() }
}

/// The clauses worth trying on one feature, by family.
fn families(feature: &str, values: &[&Value]) -> Vec<(f64, Vec<Clause>)> {
    let clause = |op, value| Clause { feature: feature.to_owned(), op, value };
    if let Some(mut numbers) = values.iter().map(|value| number(value)).collect::<Option<Vec<f64>>>() {
        numbers.sort_by(f64::total_cmp);
        numbers.dedup();
        let cuts =
            numbers.iter().zip(numbers.iter().skip(1)).step_by(numbers.len().div_ceil(MAX_THRESHOLDS).max(1));
        let cuts = cuts.map(|(low, high)| threshold(low.midpoint(*high)));
        return [Op::Above, Op::AtMost]
            .map(|op| (0.03, cuts.clone().map(|cut| clause(op, cut)).collect()))
            .into();
    }
    if values.iter().all(|value| value.is_boolean()) {
        return [true, false].map(|flag| (0.0, vec![clause(Op::Is, flag.into())])).into();
    }
    let categories: BTreeSet<&str> = values.iter().filter_map(|value| value.as_str()).collect();
    if categories.len() > MAX_CATEGORIES.min(values.len().div_ceil(2)) {
        return Vec::new();
    }
    let both = |text: &str| {
        [(0.01, Op::Is), (0.02, Op::IsNot)].map(|(tie_break, op)| (tie_break, vec![clause(op, text.into())]))
    };
    categories.into_iter().flat_map(both).collect()
}

impl Search {
    fn new(rows: &[&Row]) -> Self {
        let mut columns = BTreeMap::<&str, Vec<&Value>>::new();
        for (name, value) in rows.iter().flat_map(|row| &row.features) {
            columns.entry(name).or_default().push(value);
        }
        let acted = rows.iter().filter(|row| row.acted).count();
        let common = columns.iter().filter(|(_, values)| values.len() >= (acted / 10).max(2));
        let mut literals = Vec::new();
        for (family, (tie_break, clauses)) in
            common.flat_map(|(name, values)| families(name, values)).enumerate()
        {
            for clause in clauses {
                let passing = RowSet::of(rows, |row| row.passes(&clause));
                literals.push(Literal { rows: passing, clause, tie_break, family });
            }
        }
        Self {
            literals,
            acted: RowSet::of(rows, |row| row.acted),
            not_acted: RowSet::of(rows, |row| !row.acted),
            clause_penalty: 0.6 + (rows.len().max(1) as f64).ln() / 5.0,
        }
    }

    fn cost(&self, clauses: &[&Literal]) -> f64 {
        clauses.iter().map(|literal| self.clause_penalty + literal.tie_break).sum()
    }

    /// The rows of `among` that none of the alternatives allows.
    fn not_allowed_by(alternatives: &[Vec<&Literal>], among: &RowSet) -> RowSet {
        alternatives.iter().fold(among.clone(), |left, clauses| {
            left.with(&Self::passing(clauses, &left), |left, taken| left & !taken)
        })
    }

    /// The rows of `among` that pass all of the clauses.
    fn passing(clauses: &[&Literal], among: &RowSet) -> RowSet {
        clauses
            .iter()
            .fold(among.clone(), |rows, literal| rows.with(&literal.rows, |ours, theirs| ours & theirs))
    }

    /// The alternative that adds most to `others`, if any pays for itself.
    ///
    /// A wrongly allowed row costs `strictness`.
    fn best_alternative(&self, others: &[Vec<&Literal>], strictness: f64) -> Option<Vec<&Literal>> {
        let acted = Self::not_allowed_by(others, &self.acted);
        let not_acted = Self::not_allowed_by(others, &self.not_acted);
        let all_acted = acted.count_common(&acted).max(1.0);
        let all_not_acted = not_acted.count_common(&not_acted).max(1.0);
        let mut beam = vec![Vec::<&Literal>::new()];
        let mut best = (0.0, None);
        for _ in 0..MAX_CLAUSES {
            let mut promising = BTreeMap::<Vec<usize>, (f64, Vec<&Literal>)>::new();
            for start in &beam {
                let acted = Self::passing(start, &acted);
                let not_acted = Self::passing(start, &not_acted);
                for literal in &self.literals {
                    if start.iter().any(|chosen| chosen.family == literal.family) {
                        continue;
                    }
                    let right = acted.count_common(&literal.rows);
                    let wrong = not_acted.count_common(&literal.rows);
                    let clauses = [start.as_slice(), &[literal]].concat();
                    let gain = right - strictness * wrong - self.cost(&clauses);
                    if gain > best.0 {
                        best = (gain, Some(clauses.clone()));
                    }
                    let separation = right / all_acted - wrong / all_not_acted;
                    let families: BTreeSet<usize> = clauses.iter().map(|literal| literal.family).collect();
                    let kept =
                        promising.entry(families.into_iter().collect()).or_insert((f64::MIN, Vec::new()));
                    if separation > kept.0 {
                        *kept = (separation, clauses);
                    }
                }
            }
            let mut ranked: Vec<_> = promising.into_values().collect();
            ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
            beam = ranked.into_iter().take(BEAM_WIDTH).map(|(_, clauses)| clauses).collect();
        }
        best.1
    }

    /// Adds alternatives one by one, and then chooses each again in the light of the others.
    fn cover(&self, strictness: f64) -> Vec<Vec<&Literal>> {
        let mut alternatives = Vec::new();
        for strictness in [strictness, 1.0] {
            while alternatives.len() < MAX_ALTERNATIVES
                && let Some(next) = self.best_alternative(&alternatives, strictness)
            {
                alternatives.push(next);
            }
            for _ in 0..alternatives.len() {
                let mut others: Vec<_> = alternatives.iter().skip(1).cloned().collect();
                others.extend(self.best_alternative(&others, 1.0));
                if self.loss(&others) <= self.loss(&alternatives) {
                    alternatives = others;
                } else {
                    alternatives.rotate_left(1);
                }
            }
        }
        alternatives
    }

    fn loss(&self, alternatives: &[Vec<&Literal>]) -> f64 {
        let missed = Self::not_allowed_by(alternatives, &self.acted).count_common(&self.acted);
        let rightly_denied =
            Self::not_allowed_by(alternatives, &self.not_acted).count_common(&self.not_acted);
        missed - rightly_denied + alternatives.iter().map(|clauses| self.cost(clauses)).sum::<f64>()
    }
}

/// The best threshold for `clause`, given the rows that it alone decides.
///
/// That is the middle of the widest gap among those with the fewest errors.
fn best_threshold(clause: &Clause, decided: &[&Row]) -> Option<Value> {
    let above = if clause.op == Op::Above { 1 } else { -1 };
    let point = |row: &&Row| {
        Some((number(row.features.get(&clause.feature)?)?, if row.acted { above } else { -above }))
    };
    let mut points: Vec<(f64, i64)> = decided.iter().filter_map(point).collect();
    points.sort_by(|one, other| one.0.total_cmp(&other.0));
    let cuts = points.iter().zip(points.iter().skip(1)).scan(0, |fit, ((low, pull), (high, _))| {
        *fit -= pull;
        // If the gap includes zero, the real condition is most likely "more than zero".
        let spans_zero = *low <= 0.0 && 0.0 < *high;
        Some((*fit, high - low, if spans_zero { 0.0 } else { low.midpoint(*high) }))
    });
    let best = cuts
        .filter(|(_, gap, _)| *gap > 0.0)
        .max_by(|one, other| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1)));
    best.map(|(.., cut)| threshold(cut))
}

/// Adds clauses that the data does not require but that a person would expect.
///
/// None denies a call that was allowed.
///
/// They are a flag or status in a result that the guard reads already, and that a limit is above zero.
fn tighten(clauses: &mut Vec<Clause>, rows: &[&Row], bounds: &BTreeMap<String, String>) {
    let allowed: Vec<&&Row> =
        rows.iter().filter(|row| row.acted && clauses.iter().all(|clause| row.passes(clause))).collect();

    let mut additions = Vec::new();
    if allowed.len() >= MIN_FLAGGED_CALLS
        && let Some(example) = allowed.first()
    {
        for (feature, value) in &example.features {
            let is_in_a_read_result =
                clauses.iter().any(|clause| binding_in(&clause.feature) == binding_in(feature));
            let flag = Clause { feature: feature.clone(), op: Op::Is, value: value.clone() };
            if (value.is_boolean() || is_status(feature)) && is_in_a_read_result && often_fails(&flag, rows) {
                additions.push(flag);
            }
        }
    }
    for feature in bounds.values() {
        additions.push(Clause { feature: feature.clone(), op: Op::Above, value: 0.into() });
    }
    additions.retain(|addition| {
        clauses.iter().all(|clause| clause.feature != addition.feature)
            && allowed.iter().all(|row| row.passes(addition))
    });

    clauses.extend(additions);
    clauses.sort_by_key(|clause| (clause.op.is_ordering(), clause.to_string()));
    clauses.dedup();
}

fn is_status(feature: &str) -> bool {
    [".status", ".state", ".conclusion"].iter().any(|suffix| feature.ends_with(suffix))
}

/// Whether enough of the rows without an action fail `flag`. One that rarely fails may have held by luck.
fn often_fails(flag: &Clause, rows: &[&Row]) -> bool {
    let not_acted = || rows.iter().filter(|row| !row.acted);
    let failing = not_acted().filter(|row| !row.passes(flag));
    if is_status(&flag.feature) {
        return failing.count() > 1;
    }
    failing.filter(|row| row.features.contains_key(&flag.feature)).count() > not_acted().count() / 2
}

/// Replaces a `!=` with the few values that were seen, so that the guard does not allow an unseen one.
fn expand_inequalities(clauses: Vec<Clause>, rows: &[&Row]) -> Vec<Vec<Clause>> {
    let Some(open) = clauses.iter().find(|clause| clause.op == Op::IsNot) else { return vec![clauses] };
    let allowed = rows.iter().filter(|row| row.acted && clauses.iter().all(|clause| row.passes(clause)));
    let observed: BTreeSet<&str> =
        allowed.filter_map(|row| row.features.get(&open.feature)?.as_str()).collect();
    if observed.len() > MAX_EXPANDED_VALUES {
        return vec![clauses];
    }
    let others = clauses.iter().filter(|clause| clause.feature != open.feature).cloned();
    let with = |value: &str| {
        others
            .clone()
            .chain([Clause { feature: open.feature.clone(), op: Op::Is, value: value.into() }])
            .collect()
    };
    observed.into_iter().flat_map(|value| expand_inequalities(with(value), rows)).collect()
}

/// The guard, and the bounds on the arguments of the calls that it allows.
pub(super) fn fit(rows: &[&Row]) -> (Guard, BTreeMap<String, String>) {
    let mut guard = Guard(
        search_guard(rows).0.into_iter().flat_map(|clauses| expand_inequalities(clauses, rows)).collect(),
    );
    let allowed = rows.iter().filter(|row| row.acted && row.is_allowed_by(&guard));
    let bounds = super::flow::bounds(&allowed.map(|row| (&row.arguments, &row.features)).collect::<Vec<_>>());
    guard.0.iter_mut().for_each(|clauses| tighten(clauses, rows, &bounds));
    guard.0.sort_by_key(|clauses| clauses.iter().map(Clause::to_string).collect::<Vec<_>>());
    guard.0.dedup();
    (guard, bounds)
}

fn search_guard(rows: &[&Row]) -> Guard {
    let search = Search::new(rows);
    let covers = [1.0, 3.0].map(|strictness| search.cover(strictness));
    let best = covers.iter().min_by(|one, other| search.loss(one).total_cmp(&search.loss(other)));
    let alternative =
        |literals: &Vec<&Literal>| literals.iter().map(|literal| literal.clause.clone()).collect();
    let mut guard = Guard(best.into_iter().flatten().map(alternative).collect());
    for alternative in 0..guard.0.len() {
        for position in 0..MAX_CLAUSES {
            refine_threshold(&mut guard, alternative, position, rows);
        }
    }
    guard
}

/// The search tries only a few thresholds.
///
/// This moves one to its best value, with the rest of the guard fixed.
fn refine_threshold(guard: &mut Guard, alternative: usize, position: usize, rows: &[&Row]) {
    let mut others = guard.clone();
    let mut siblings = others.0.remove(alternative);
    if !siblings.get(position).is_some_and(|clause| clause.op.is_ordering()) {
        return;
    }
    let clause = siblings.remove(position);
    let is_decided =
        |row: &&Row| siblings.iter().all(|sibling| row.passes(sibling)) && !row.is_allowed_by(&others);
    let decided: Vec<&Row> = rows.iter().copied().filter(is_decided).collect();
    if let Some(value) = best_threshold(&clause, &decided)
        && let Some(clause) = guard.0.get_mut(alternative).and_then(|clauses| clauses.get_mut(position))
    {
        clause.value = value;
    }
}

pub(super) fn agreeing<'a>(guard: &Guard, rows: impl IntoIterator<Item = &'a Row>) -> usize {
    rows.into_iter().filter(|row| row.is_allowed_by(guard) == row.acted).count()
}

/// The share of rows that a guard fitted without their trace gets right. `on_fold` is called for each fold.
pub(super) fn cross_validated(rows: &[Row], on_fold: &dyn Fn()) -> f64 {
    let right = (0..FOLDS).map(|fold| {
        let (held_out, known): (Vec<&Row>, Vec<&Row>) =
            rows.iter().partition(|row| row.trace % FOLDS == fold);
        on_fold();
        if held_out.is_empty() { 0 } else { agreeing(&fit(&known).0, held_out) }
    });
    share(right.sum(), rows.len())
}
