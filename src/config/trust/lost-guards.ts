import { closed, listOf, text, type Valid } from "../../util/schema.js";
import { type Fields, hasServer } from "../file/fields.js";
import type { Declared } from "../file/parse.js";
import { loosenedGuards } from "./guards.js";

/** A global server that an entry hides, and those of its guards that the entry lacks or has in a looser form. */
export const LOST_GUARDS = closed({ server: text, guards: listOf(text) }, "server", "guards");

export type LostGuards = Valid<typeof LOST_GUARDS>;

function lacked(own: Fields, hidden: Fields): string[] {
  // These say how a server is shared, and do not limit what it may do.
  const ignored = ["scope", "stateless", ...(hidden.overrides ? [] : ["overrides"])];
  const network = hidden.network === "public" && own.network !== "public" ? ["network"] : [];
  return [...loosenedGuards(own, hidden).filter((guard) => !ignored.includes(guard)), ...network];
}

/** What stops holding when an entry takes the name or the prefix of one of these global servers. */
export function lostGuards({ name, fields: own }: Pick<Declared, "name" | "fields">, global: Declared[]): LostGuards[] {
  if (!own || own.disabled || !hasServer(own)) return [];
  return global.flatMap(({ name: server, fields }) => {
    const isHidden = server === name || (fields?.prefix || server) === (own.prefix || name);
    const guards = fields && isHidden ? lacked(own, fields) : [];
    return guards.length ? [{ server, guards }] : [];
  });
}
