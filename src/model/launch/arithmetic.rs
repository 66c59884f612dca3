//! A shell's `$((...))`, as far as scripts use it to take a share of the memory limit.

/// Whole numbers and variables, with `+`, `-`, `*`, `/` and parentheses. `None` for anything else, or an overflow.
pub fn evaluate(expression: &str, variable: &impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let expression = expression.trim();
    let Some((left, operator, right)) = split_last(expression, ['+', '-']).or(split_last(expression, ['*', '/']))
    else {
        return match expression.strip_prefix('(') {
            Some(inner) => evaluate(inner.strip_suffix(')')?, variable),
            None => expression.parse().ok().or_else(|| variable(expression)),
        };
    };
    let left = evaluate(left, variable)?;
    let right = evaluate(right, variable)?;
    match operator {
        '+' => left.checked_add(right),
        '-' => left.checked_sub(right),
        '*' => left.checked_mul(right),
        _ => left.checked_div(right),
    }
}

/// Splits at the last of these operators that is outside all parentheses.
fn split_last(expression: &str, operators: [char; 2]) -> Option<(&str, char, &str)> {
    let mut depth = 0_isize;
    for (index, c) in expression.char_indices().rev() {
        match c {
            ')' => depth += 1,
            '(' => depth -= 1,
            _ if depth == 0 && operators.contains(&c) => {
                return Some((&expression[..index], c, &expression[index + 1..]));
            }
            _ => {}
        }
    }
    None
}
