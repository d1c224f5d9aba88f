"use strict";

// The value of the entries of formulas.py, as symbolic/evaluation.py gives it.
// An integer is a BigInt, a fraction is [numerator, positive denominator], and null is unknown.

const asFraction = (x) => (Array.isArray(x) ? x : [x, 1n]);
const bitLength = (n) => (n < 0n ? -n : n).toString(2).length;
const least = (numbers) => numbers.reduce((a, b) => (b < a ? b : a));
const greatest = (numbers) => numbers.reduce((a, b) => (b > a ? b : a));

function floorDivide(a, b) {
  if (b === 0n) return null;
  return a / b - (a % b !== 0n && a < 0n !== b < 0n ? 1n : 0n);
}

// The nearest binary float with so many bits, ties to even; null if it would be infinite.
function rounded([top, bottom], bits, maxExponent) {
  const size = top < 0n ? -top : top;
  const over = (exponent) => (exponent < 0 ? [size << BigInt(-exponent), bottom] : [size, bottom << BigInt(exponent)]);
  let leading = bitLength(size) - bitLength(bottom);
  const [left, right] = over(leading);
  if (left < right) leading -= 1;
  const last = Math.max(leading, 1 - maxExponent) - bits + 1;
  const [dividend, divisor] = over(last);
  let digits = dividend / divisor;
  const twiceRest = 2n * (dividend % divisor);
  if (twiceRest > divisor || (twiceRest === divisor && digits % 2n === 1n)) digits += 1n;
  if (bitLength(digits) + last > maxExponent + 1) return null;
  if (top < 0n) digits = -digits;
  return last < 0 ? [digits, 1n << BigInt(-last)] : [digits << BigInt(last), 1n];
}

const ON_INTEGERS = {
  Sum: (terms) => terms.reduce((a, b) => a + b),
  Product: (factors) => factors.reduce((a, b) => a * b),
  FloorDiv: ([a, b]) => floorDivide(a, b),
  Min: least,
  Max: greatest,
  NonNegative: ([x]) => x >= 0n,
  Zero: ([x]) => x === 0n,
  NonZero: ([x]) => x !== 0n,
  true: () => true,
  false: () => false,
};

const ON_FRACTIONS = {
  "+": ([a, b], [c, d]) => [a * d + c * b, b * d],
  "-": ([a, b], [c, d]) => [a * d - c * b, b * d],
  "*": ([a, b], [c, d]) => [a * c, b * d],
  "/": ([a, b], [c, d]) => (c === 0n ? null : c > 0n ? [a * d, b * c] : [-a * d, -b * c]),
  min: ([a, b], [c, d]) => (a * d <= c * b ? [a, b] : [c, d]),
  max: ([a, b], [c, d]) => (a * d >= c * b ? [a, b] : [c, d]),
  float64: (x) => rounded(x, 53, 1023),
  float32: (x) => (x = rounded(x, 53, 1023)) && rounded(x, 24, 127), // Python too goes through a float64
  Floor: ([a, b]) => floorDivide(a, b),
};

// A function from an entry's index to its value. `sizeOf` gives that of a symbol's entry.
function evaluator(entries, sizeOf) {
  const values = new Map();

  function valueOf(index) {
    if (!values.has(index)) values.set(index, compute(index, ...entries[index]));
    return values.get(index);
  }

  function compute(index, operation, ...operands) {
    if (operation === "Symbol") return sizeOf(index) ?? null;
    if (operation === "number") return operands[1] === "1" ? BigInt(operands[0]) : operands.map(BigInt);
    if (operation === "Select") {
      const taken = valueOf(operands[0]);
      return taken === null ? null : valueOf(operands[taken ? 1 : 2]);
    }
    const known = operands.map(valueOf);
    if (operation === "And" || operation === "Or") {
      const decisive = operation === "Or";
      return known.includes(decisive) ? decisive : known.includes(null) ? null : !decisive;
    }
    if (known.includes(null)) return null;
    return operation in ON_INTEGERS ? ON_INTEGERS[operation](known) : ON_FRACTIONS[operation](...known.map(asFraction));
  }

  return valueOf;
}

// The entries of the symbols that these entries are made of.
function symbolsOf(entries, indices) {
  const inside = new Set(indices);
  for (const index of inside) {
    const [operation, ...operands] = entries[index];
    if (operation !== "number") operands.forEach((operand) => inside.add(operand));
  }
  return [...inside].filter((index) => entries[index][0] === "Symbol");
}

// A template's text. What `valueOf` does not know stays a formula.
function spell(template, texts, valueOf = () => null) {
  return template.map((part) => (typeof part === "string" ? part : (valueOf(part) ?? texts[part]))).join("");
}
