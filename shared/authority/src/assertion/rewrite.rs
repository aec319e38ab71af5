//! Parses an assertion, refuses names that could never resolve, and rewrites it to use exact
//! decimals and strict equality.

use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, LiteralValue, SourceInfo, operators,
};
use remit_base::{json, limits, text};

use super::functions::{
    self, CONTAINS, DECIMAL, EQUALS, FROM_INTEGER, NUMBER_TO_TEXT, TO_INTEGER, TRUNCATE,
};
use super::metering;
use super::patterns::Constants;
use super::reads::{self, Read};
use crate::Origin;

/// A variable that an expression may use.
pub struct Variable {
    pub name: &'static str,
    /// The fields that the variable has. If this is empty, any field may be selected.
    pub fields: &'static [&'static str],
}

impl Variable {
    /// Describes a variable whose fields are not known in advance.
    pub const fn with_any_fields(name: &'static str) -> Self {
        Self { name, fields: &[] }
    }

    pub(super) fn check_field(&self, field: &str) -> Result<(), String> {
        if self.fields.contains(&field) {
            return Ok(());
        }
        Err(format!(
            "`{}` has no {}, only {}",
            self.name,
            text::quote(field),
            self.fields.join(", ")
        ))
    }
}

/// All the variables that one kind of expression may use.
pub type Variables = &'static [Variable];

/// CEL's names for types, which are identifiers but not variables.
const TYPE_NAMES: [&str; 5] = ["string", "bool", "list", "map", "null_type"];

/// An expression that has been checked and rewritten.
#[derive(Clone, Debug)]
pub struct Compiled {
    pub expression: IdedExpr,
    /// Whether the result can depend on `context.document`.
    pub reads_document: bool,
    /// The parts of `context` that it reads.
    pub reads: Vec<Read>,
    /// The patterns that it gives to `matches` as constants.
    pub patterns: Constants,
}

impl Compiled {
    /// Returns the expression, wrapped in a function that converts its result.
    pub fn converted_by(&self, function: &str) -> IdedExpr {
        IdedExpr {
            id: 0,
            expr: call(function, self.expression.clone()),
        }
    }
}

/// Parses, checks and rewrites an expression. The error is a message for its author.
pub fn compile(source: &str, variables: Variables) -> Result<Compiled, String> {
    let parser = functions::environment()?
        .parser()
        .max_recursion_depth(limits::EXPRESSION_DEPTH);
    let parsed = parser.parse_with_source_info(source);
    let (mut expression, positions) = parsed.map_err(|errors| {
        let Some(first) = errors.errors.first() else {
            return errors.to_string();
        };
        let (line, column) = first.pos;
        format!(
            "{} at line {line}, column {column}",
            text::truncate(&first.msg, 200)
        )
    })?;
    let mut rewriter = Rewriter {
        variables,
        source,
        positions: &positions,
        locals: Vec::new(),
        reads_document: false,
    };
    let has_output = variables.iter().any(|variable| variable.name == "output");
    let reads = reads::find(&expression, if has_output { "output" } else { "context" });
    rewriter.visit(&mut expression, 0)?;
    let patterns = metering::add_charges(&mut expression, source);
    Ok(Compiled {
        expression,
        patterns: Constants::compile(patterns),
        reads,
        reads_document: rewriter.reads_document,
    })
}

struct Rewriter<'a> {
    variables: Variables,
    source: &'a str,
    positions: &'a SourceInfo,
    /// The variables of the comprehensions that enclose the node being visited.
    locals: Vec<String>,
    reads_document: bool,
}

impl Rewriter<'_> {
    fn visit(&mut self, node: &mut IdedExpr, depth: u16) -> Result<(), String> {
        if depth > limits::EXPRESSION_DEPTH {
            return Err(format!(
                "nesting is over the limit of {} levels",
                limits::EXPRESSION_DEPTH
            ));
        }
        let depth = depth + 1;
        match &mut node.expr {
            Expr::Literal(literal) => {
                if let Some(written) = self.number_in(literal, node.id)? {
                    node.expr = decimal(written);
                }
            }
            Expr::Ident(name) if self.locals.contains(name) => {}
            // As a name, `decimal` is the type of numbers, which CEL knows only as `type(0)`.
            Expr::Ident(name) if name == DECIMAL => {
                node.expr = decimal("0".to_owned());
                wrap(node, "type");
            }
            Expr::Ident(name) => self.visit_name(name)?,
            Expr::Select(select) => match self.variable_with_known_fields(&select.operand.expr) {
                Some(variable) => {
                    variable.check_field(&select.field)?;
                    self.reads_document |= select.field == "document";
                }
                None => self.visit(&mut select.operand, depth)?,
            },
            Expr::List(list) => {
                for element in &mut list.elements {
                    self.visit(element, depth)?;
                }
            }
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.visit(&mut entry.key, depth)?;
                        self.visit(&mut entry.value, depth)?;
                        wrap(&mut entry.key, TO_INTEGER);
                    }
                }
            }
            Expr::Comprehension(comprehension) => self.visit_comprehension(comprehension, depth)?,
            Expr::Call(call) => {
                check_origin(call)?;
                for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args) {
                    self.visit(operand, depth)?;
                }
                if let Some(outer) = rewrite_call(call)? {
                    wrap(node, outer);
                }
            }
            Expr::Struct(_) | Expr::Unspecified => {
                return Err("messages cannot be built in an assertion".to_owned());
            }
        }
        Ok(())
    }

    fn visit_name(&mut self, name: &str) -> Result<(), String> {
        if TYPE_NAMES.contains(&name) {
            return Ok(());
        }
        if self.variables.iter().any(|variable| variable.name == name) {
            // The variable is used whole, so any of its fields may be read.
            self.reads_document = true;
            return Ok(());
        }
        let known: Vec<&str> = self.variables.iter().map(|known| known.name).collect();
        Err(format!(
            "unknown name {}; everything is under `{}`, and a constant text needs quotes",
            text::quote(name),
            known.join("` and `")
        ))
    }

    fn visit_comprehension(
        &mut self,
        comprehension: &mut ComprehensionExpr,
        depth: u16,
    ) -> Result<(), String> {
        self.visit(&mut comprehension.iter_range, depth)?;
        let outer_locals = self.locals.len();
        self.locals.push(comprehension.iter_var.clone());
        self.locals.push(comprehension.accu_var.clone());
        self.visit(&mut comprehension.accu_init, depth)?;
        self.visit(&mut comprehension.loop_cond, depth)?;
        self.visit(&mut comprehension.loop_step, depth)?;
        self.visit(&mut comprehension.result, depth)?;
        self.locals.truncate(outer_locals);
        Ok(())
    }

    fn variable_with_known_fields(&self, operand: &Expr) -> Option<&'static Variable> {
        let Expr::Ident(name) = operand else {
            return None;
        };
        self.variables
            .iter()
            .find(|variable| variable.name == name && !variable.fields.is_empty())
    }

    /// Returns the digits of a literal, if it is a number.
    fn number_in(&self, literal: &LiteralValue, id: u64) -> Result<Option<String>, String> {
        Ok(match literal {
            LiteralValue::Int(integer) => Some(integer.inner().to_string()),
            LiteralValue::UInt(integer) => Some(integer.inner().to_string()),
            LiteralValue::Double(double) => Some(self.as_written(id, *double.inner())?),
            _ => None,
        })
    }

    /// Reads a literal's digits from the source, since the parser has rounded them to a double.
    fn as_written(&self, id: u64, parsed: f64) -> Result<String, String> {
        let (start, stop) = self
            .positions
            .offset_for(id)
            .ok_or("a number has no position")?;
        let digits = self
            .source
            .get(start as usize..=stop as usize)
            .unwrap_or_default();
        let sign = if parsed.is_sign_negative() { "-" } else { "" };
        let written = format!("{sign}{}", digits.trim_start_matches('-'));
        if written.parse() == Ok(parsed) && json::decimal(&written).is_some() {
            return Ok(written);
        }
        Err(format!("the number {written} does not fit in 28 digits"))
    }
}

/// Refuses a comparison of `context.origin` with a text that is not an origin. A DENY with a
/// misspelt origin would never apply.
fn check_origin(call: &CallExpr) -> Result<(), String> {
    let is_comparison =
        [operators::EQUALS, operators::NOT_EQUALS].contains(&call.func_name.as_str());
    if !is_comparison || !call.args.iter().any(is_context_origin) {
        return Ok(());
    }
    for operand in &call.args {
        if let Expr::Literal(LiteralValue::String(literal)) = &operand.expr
            && !Origin::ALL
                .iter()
                .any(|origin| origin.as_str() == literal.inner())
        {
            return Err(format!("{} is not an origin", text::quote(literal.inner())));
        }
    }
    Ok(())
}

fn is_context_origin(operand: &IdedExpr) -> bool {
    let Expr::Select(select) = &operand.expr else {
        return false;
    };
    select.field == "origin" && select.operand.expr == Expr::Ident("context".into())
}

/// Redirects a call to Remit's version of its function. Returns the function, if any, that the call
/// must then be wrapped in.
fn rewrite_call(call: &mut CallExpr) -> Result<Option<&'static str>, String> {
    let (name, outer) = match (call.func_name.as_str(), call.args.as_mut_slice()) {
        (operators::EQUALS, _) => (EQUALS, None),
        (operators::NOT_EQUALS, _) => (EQUALS, Some(operators::LOGICAL_NOT)),
        (operators::IN, _) => (CONTAINS, None),
        ("double", _) => (DECIMAL, None),
        ("int" | "uint", _) => (TRUNCATE, None),
        (operators::INDEX | operators::OPT_INDEX, [_, whole]) | ("timestamp", [whole]) => {
            wrap(whole, TO_INTEGER);
            return Ok(None);
        }
        ("string", [value]) => {
            wrap(value, NUMBER_TO_TEXT);
            return Ok(None);
        }
        (operator, _) if !operator.starts_with(char::is_alphabetic) => return Ok(None),
        // Functions such as `size` and `getHours` return one of CEL's own integers.
        (function, _) if functions::environment()?.function(function).is_some() => {
            return Ok(Some(FROM_INTEGER));
        }
        (function, _) => return Err(format!("unknown function {}", text::quote(function))),
    };
    name.clone_into(&mut call.func_name);
    Ok(outer)
}

fn call(function: &str, argument: IdedExpr) -> Expr {
    Expr::Call(CallExpr {
        func_name: function.to_owned(),
        target: None,
        args: vec![argument],
    })
}

/// Replaces a node with a call of `function` on that node.
pub fn wrap(node: &mut IdedExpr, function: &str) {
    node.expr = call(function, std::mem::take(node));
}

/// Returns the expression for an exact decimal.
fn decimal(written: String) -> Expr {
    call(
        DECIMAL,
        IdedExpr {
            id: 0,
            expr: Expr::Literal(LiteralValue::String(written.into())),
        },
    )
}
