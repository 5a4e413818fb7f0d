import { META } from "../meta-keys.js";
import { asBytes, type Bytes, toText } from "./bytes.js";

const COMMON_KEYS = "jsonrpc id method params result name uri arguments _meta content type text progress progressToken";
const KEYS_BY_LENGTH = Array.from({ length: 64 }, (_, length) =>
  [...COMMON_KEYS.split(" "), ...Object.values(META)].filter((key) => key.length === length),
);

/**
 * The key between these quotes, if it is one that most messages have. It needs no copy, and compares by address. That is
 * worth 6% of a modern client's small calls.
 */
export function commonKey(bytes: Buffer, start: number, end: number): string | undefined {
  const length = end - start - 2;
  if (length >= KEYS_BY_LENGTH.length) return undefined;
  for (const key of KEYS_BY_LENGTH[length]!) {
    let same = 0;
    while (same < length && key.charCodeAt(same) === bytes[start + 1 + same]) same++;
    if (same === length) return key;
  }
  return undefined;
}

const NEEDS_DECODING = /[\\\x80-\xff]/;

/** The end of a text that was cut inside an escape, after any backslashes that are whole. */
const CUT_ESCAPE = /(?<!\\)((?:\\\\)*)\\(?:u.{0,3})?$/;

/** Decodes a string's first bytes, which have its opening quote alone. */
export const decodeStart = (start: Bytes): string => decodeString(asBytes(`${start.replace(CUT_ESCAPE, "$1")}"`));

export function decodeString(quoted: Bytes): string {
  if (!NEEDS_DECODING.test(quoted)) return quoted.slice(1, -1);
  try {
    return String(JSON.parse(toText(quoted)));
  } catch {
    // Only a server's strings get here unchecked. Its client will judge the message; the relay just needs a name.
    return toText(quoted.slice(1, -1));
  }
}
