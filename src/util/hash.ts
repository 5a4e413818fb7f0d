import { createHash, randomBytes } from "node:crypto";

/** A stable name for any JSON value. */
export const digest = (value: unknown, length = 32): string =>
  createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, length);

/** An unguessable value that is safe in a header, a URL and a command line. */
export const randomId = (bytes = 24): string => randomBytes(bytes).toString("hex");
