// An offset has 64 bits, and a JavaScript number keeps 53.

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const DIGITS = "\0digits";

/** It prints exactly. Unlike a BigInt, it also mixes with numbers, as the nearest of them. */
class LongInteger extends Number {
  #exact;

  constructor(exact) {
    super(exact);
    this.#exact = exact;
  }

  toString() {
    return this.#exact.toString();
  }

  toLocaleString(locale) {
    return this.#exact.toLocaleString(locale);
  }
}

function integer(exact) {
  return Number.isSafeInteger(Number(exact)) ? Number(exact) : new LongInteger(exact);
}

/** `JSON.parse`, but no integer loses a digit. */
export function parseExactly(text) {
  if (!/[:,[]\s*-?\d{16}/.test(text)) return JSON.parse(text);
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d{16,}$/.test(token) ? JSON.stringify({ [DIGITS]: token }) : token,
  );
  return JSON.parse(marked, (_, value) =>
    value?.[DIGITS] ? integer(BigInt(value[DIGITS])) : value,
  );
}

/** `one - other`, exactly. */
export function difference(one, other) {
  return integer(BigInt(String(one)) - BigInt(String(other)));
}
