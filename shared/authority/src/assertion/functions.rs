//! The functions that Remit adds to CEL. Users cannot write a name that begins with `@`, so only
//! `rewrite` and `metering` can put those into an expression.

use std::sync::{Arc, LazyLock};

use cel::common::functions::Function;
use cel::common::types::{CelBool, CelInt, CelList, CelMap, CelNull, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError, RuntimeOptions};
use remit_base::{json, limits, text};
use rust_decimal::Decimal;

use super::decimal::Exact;
use super::{json_result, patterns, work};

/// Converts a string or a number to an exact decimal.
pub const DECIMAL: &str = "decimal";
/// Converts a string or a number to a decimal, and drops its fraction.
pub const TRUNCATE: &str = "@int";
/// Converts one of CEL's own integers to a decimal, and passes any other value through.
pub const FROM_INTEGER: &str = "@exact";
/// Converts a whole decimal to one of CEL's own integers, and passes any other type through.
pub const TO_INTEGER: &str = "@integer";
/// Converts a decimal to a string, and passes any other value through.
pub const NUMBER_TO_TEXT: &str = "@printable";
/// Converts any value that JSON can hold to its JSON text.
pub const TO_JSON: &str = "@json";
/// Replaces `==` with a comparison in which unlike types are an error.
pub const EQUALS: &str = "@equals";
/// Replaces `in` with a search that uses that comparison.
pub const CONTAINS: &str = "@contains";
/// Replaces `matches` with a search whose pattern is compiled once.
pub const MATCHES: &str = "@matches";
/// Charges for copying a value, and passes it through.
pub const CHARGE_COPY: &str = "@copy";
/// Charges for reading a value, but not its members, and passes it through.
pub const CHARGE_READ: &str = "@read";
/// Charges for one iteration of a loop, given its element and the size of its body. It gives true.
pub const CHARGE_ITERATION: &str = "@iteration";

/// The extra cost of a comparison of unlike types, which builds an error.
const MISMATCH_COST: usize = 4;

type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// Returns CEL's standard environment with Remit's functions and limits. It is built once.
pub fn environment() -> Result<&'static Arc<Env>, String> {
    static ENVIRONMENT: LazyLock<Result<Arc<Env>, String>> = LazyLock::new(build_environment);
    ENVIRONMENT.as_ref().map_err(String::clone)
}

fn build_environment() -> Result<Arc<Env>, String> {
    let functions: [(&str, usize, Function); 12] = [
        (DECIMAL, 1, |arguments| {
            Ok(number(to_decimal(&*arguments[0])?))
        }),
        (TRUNCATE, 1, |arguments| {
            Ok(number(to_decimal(&*arguments[0])?.trunc()))
        }),
        (FROM_INTEGER, 1, from_integer),
        (TO_INTEGER, 1, to_integer),
        (NUMBER_TO_TEXT, 1, number_to_text),
        (TO_JSON, 1, |arguments| {
            let json = json_result::to_json(&*arguments[0])?;
            Ok(CowVal::owned(CelString::from(json.to_string())))
        }),
        (EQUALS, 2, |arguments| {
            Ok(boolean(equals(&*arguments[0], &*arguments[1])?))
        }),
        (CONTAINS, 2, |arguments| {
            Ok(boolean(contains(&*arguments[1], &*arguments[0])?))
        }),
        (MATCHES, 2, matches),
        (CHARGE_COPY, 1, |mut arguments| {
            work::charge(work::copy_cost(&*arguments[0]))?;
            Ok(arguments.remove(0))
        }),
        (CHARGE_READ, 1, |mut arguments| {
            work::charge(work::read_cost(&*arguments[0]))?;
            Ok(arguments.remove(0))
        }),
        (CHARGE_ITERATION, 2, charge_iteration),
    ];
    let mut environment = Env::stdlib();
    environment
        .set_options(RuntimeOptions::default().with_max_iterations(limits::EXPRESSION_ITERATIONS));
    for (name, arity, function) in functions {
        let types: Vec<_> = (0..arity).map(|_| DYN_TYPE).collect();
        environment
            .add_overload(name, name, types, function)
            .map_err(|cause| cause.to_string())?;
    }
    Ok(Arc::new(environment))
}

fn number<'b, 'v>(value: Decimal) -> CowVal<'b, 'v> {
    CowVal::owned(Exact::new(Some(value)))
}

fn boolean<'b, 'v>(value: bool) -> CowVal<'b, 'v> {
    CowVal::owned(CelBool::from(value))
}

fn to_decimal(value: &dyn Val) -> Result<Decimal, ExecutionError> {
    let Some(written) = value.downcast_ref::<CelString>().map(CelString::inner) else {
        return Exact::decimal_of(value);
    };
    work::charge(work::text_cost(written.len()))?;
    json::decimal(written).ok_or_else(|| {
        ExecutionError::function_error(
            DECIMAL,
            format!("{} is not a decimal number", text::quote(written)),
        )
    })
}

fn from_integer<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    if let Some(integer) = arguments[0].downcast_ref::<CelInt>() {
        return Ok(number(Decimal::from(*integer.inner())));
    }
    Ok(arguments.remove(0))
}

fn to_integer<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let Ok(decimal) = Exact::decimal_of(&*arguments[0]) else {
        return Ok(arguments.remove(0));
    };
    match i64::try_from(decimal) {
        Ok(integer) if decimal.is_integer() => Ok(CowVal::owned(CelInt::from(integer))),
        _ => Err(ExecutionError::function_error(
            "index",
            format!("{decimal} is not a whole number"),
        )),
    }
}

fn number_to_text<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let Ok(decimal) = Exact::decimal_of(&*arguments[0]) else {
        return Ok(arguments.remove(0));
    };
    Ok(CowVal::owned(CelString::from(
        decimal.normalize().to_string(),
    )))
}

fn matches<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let subject = arguments[0].downcast_ref::<CelString>();
    let pattern = arguments[1].downcast_ref::<CelString>();
    let Some((subject, pattern)) = subject.zip(pattern) else {
        return Err(ExecutionError::function_error(
            "matches",
            "the text and the pattern must both be strings",
        ));
    };
    patterns::is_match(subject.inner(), pattern.inner()).map(boolean)
}

fn charge_iteration<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let body = arguments[1].downcast_ref::<CelInt>();
    let body_cost = body.map_or(0, |size| size.inner().unsigned_abs() as usize);
    work::charge(work::copy_cost(&*arguments[0]) + body_cost)?;
    Ok(boolean(true))
}

/// Compares two values. Anything may be compared with `null`, and otherwise the types must agree.
fn equals<'v>(left: &(dyn Val + 'v), right: &(dyn Val + 'v)) -> Result<bool, ExecutionError> {
    work::charge(1)?;
    let left_type = left.get_type().name();
    let right_type = right.get_type().name();
    if left.downcast_ref::<CelNull>().is_some() || right.downcast_ref::<CelNull>().is_some() {
        return Ok(left_type == right_type);
    }
    if left_type != right_type {
        work::charge(MISMATCH_COST)?;
        let message = format!("a {left_type} cannot be compared with a {right_type}");
        return Err(ExecutionError::function_error("==", message));
    }
    if left.downcast_ref::<Exact>().is_some() {
        return Ok(Exact::decimal_of(left)? == Exact::decimal_of(right)?);
    }
    if let Some(left) = left.downcast_ref::<CelList>()
        && let Some(right) = right.downcast_ref::<CelList>()
    {
        if left.inner().len() != right.inner().len() {
            return Ok(false);
        }
        let pairs = left.inner().iter().zip(right.inner());
        return all_equal(pairs.map(|(left, right)| (left.as_ref(), right.as_ref())));
    }
    if let Some(left) = left.downcast_ref::<CelMap>()
        && let Some(right) = right.downcast_ref::<CelMap>()
    {
        if left.len() != right.len() {
            return Ok(false);
        }
        work::charge(left.keys().map(|key| work::read_cost(key.inner())).sum())?;
        if !left.keys().all(|key| right.contains_key(key)) {
            return Ok(false);
        }
        let pairs = left
            .iter()
            .filter_map(|(key, value)| Some((value.as_ref(), right.get(key)?.as_ref())));
        return all_equal(pairs);
    }
    // Short texts are covered by the unit that every comparison costs.
    work::charge(work::read_cost(left) + work::read_cost(right) - 2)?;
    Ok(left.equals(right))
}

/// Compares every pair, even after one that differs, so that a wrong type anywhere is an error.
fn all_equal<'a, 'v: 'a>(
    pairs: impl Iterator<Item = (&'a (dyn Val + 'v), &'a (dyn Val + 'v))>,
) -> Result<bool, ExecutionError> {
    let mut are_equal = true;
    for (left, right) in pairs {
        are_equal &= equals(left, right)?;
    }
    Ok(are_equal)
}

/// Implements `in`. A member of the wrong type is an error, unless another member matches.
fn contains<'v>(container: &(dyn Val + 'v), item: &(dyn Val + 'v)) -> Result<bool, ExecutionError> {
    let Some(list) = container.downcast_ref::<CelList>() else {
        let keys = container
            .as_container()
            .ok_or_else(|| ExecutionError::function_error("in", "expected a list or a map"))?;
        work::charge(work::read_cost(item))?;
        return match item.downcast_ref::<CelString>() {
            Some(_) => keys.contains(item),
            None => Err(ExecutionError::function_error(
                "in",
                "the keys of a map are strings",
            )),
        };
    };
    let mut found = Ok(false);
    for member in list.inner() {
        match equals(item, member.as_ref()) {
            Ok(true) => return Ok(true),
            Ok(false) => {}
            Err(ExecutionError::Interrupted) => return Err(ExecutionError::Interrupted),
            Err(error) => found = Err(error),
        }
    }
    found
}
