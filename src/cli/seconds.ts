import { InvalidArgumentError } from "commander";

/** Reads a flag's number of seconds. */
export function seconds(value: string): number {
  if (/^\d+(?:\.\d+)?$/.test(value)) return Number(value);
  throw new InvalidArgumentError("It must be a number of seconds.");
}
