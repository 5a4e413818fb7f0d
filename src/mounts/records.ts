import { readFields } from "../config/file/fields.js";
import type { Declared } from "../config/file/parse.js";
import { checker, flag, listOf, mapOf, number, oneOf, open, text, type Valid } from "../util/schema.js";
import { toBytes, toText } from "../protocol/json/bytes.js";
import { messageOf } from "../util/fault.js";
import { Json } from "../protocol/json/json.js";
import type { Hub } from "./hub.js";
import { Session } from "./session.js";
import { OFF } from "./policy/switches.js";

/** `capabilities` and `info` are JSON text, so that they reach servers as the client wrote them. */
const client = open(
  { version: text, capabilities: text, info: text, level: number, narrowing: text, subscriptions: listOf(text) },
  "version",
  "capabilities",
);
const problem = open({ line: number, column: number, message: text }, "line", "column", "message");

const record = open(
  {
    id: text,
    kind: oneOf("named", "private", "shared"),
    workspace: text,
    located: flag,
    lastSeen: number,
    unloaded: flag,
    transient: flag,
    envNames: listOf(text),
    uploads: listOf(open({ name: text, written: {}, problem }, "name")),
    off: OFF,
    offer: text,
    clients: mapOf(client),
    links: listOf(open({ uri: text, mount: text }, "uri", "mount")),
  },
  "id",
  "kind",
  "located",
  "lastSeen",
  "unloaded",
  "uploads",
  "clients",
  "links",
);

export type ClientRecord = Valid<typeof client>;
export const checkRecord = checker(record);

/** The parts of a session that REST changes. */
export type Stored = Partial<Pick<Session, "uploads" | "off" | "unloaded" | "env" | "workspace" | "located">>;

/** A session as it is stored, as it will be after `change`. Of its `env` only the names are kept. */
export function toRecord(session: Session, change?: Stored): object {
  const { workspace, located, unloaded, uploads, env, off } = { ...pickStored(session), ...change };
  return {
    id: session.id,
    kind: session.kind,
    workspace,
    located,
    lastSeen: session.lastSeen,
    unloaded,
    transient: session.transient || undefined,
    envNames: env && Object.keys(env),
    uploads: uploads.map(({ name, written, problem }) => ({ name, written, problem })),
    off,
    offer: session.offer && toText(session.offer.text),
    clients: Object.fromEntries(session.clients),
    links: [...session.resources.links].map(([uri, mount]) => ({ uri, mount })),
  };
}

const pickStored = ({ workspace, located, unloaded, uploads, env, off }: Session) => ({
  workspace,
  located,
  unloaded,
  uploads,
  env,
  off,
});

export function fromRecord(stored: Valid<typeof record>, hub: Hub): Session {
  const { id, kind, workspace, located, lastSeen, unloaded, envNames, offer } = stored;
  const session = Object.assign(new Session(id, kind, hub), { workspace, located, lastSeen, unloaded, rested: true });
  session.env = envNames && Object.fromEntries(envNames.map((name) => [name, undefined]));
  session.transient = stored.transient ?? false;
  session.off = stored.off ?? [];
  session.uploads = stored.uploads.map(readUpload);
  session.offer = offer === undefined ? undefined : Json.parse(toBytes(offer), Infinity, true);
  for (const [clientId, each] of Object.entries(stored.clients)) session.clients.set(clientId, each);
  for (const { uri, mount } of stored.links) session.resources.links.set(uri, mount);
  return session;
}

function readUpload({ name, written, problem: known }: Valid<typeof record>["uploads"][number]): Declared {
  try {
    return known ? { name, written, problem: known } : { name, written, fields: readFields(written, () => {}) };
  } catch (error) {
    return { name, written, problem: { line: 1, column: 1, message: messageOf(error) } };
  }
}
