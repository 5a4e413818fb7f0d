import { digest } from "../util/hash.js";
import { about, closed, flag, listOf, name, text, type Valid } from "../util/schema.js";
import type { Hub } from "../mounts/hub.js";
import { LISTING, settledListing } from "../mounts/listing.js";
import { toggle } from "../mounts/policy/switches.js";
import { findMount } from "../mounts/writes.js";
import { Fault } from "../util/fault.js";

import { route, sessionId } from "./route.js";

const server = about(name, "Its name or mount name");
const change = closed(
  {
    name: about(text, "The tool's own name; empty for the server's instructions"),
    before: about(text, "The definition approved before, if any"),
    after: text,
  },
  "name",
  "after",
);
const CHANGES = closed(
  { server: text, digest: about(text, "Names these changes"), changes: listOf(change) },
  "server",
  "digest",
  "changes",
);

export type Changes = Valid<typeof CHANGES>;

async function pending(hub: Hub, input: { server: string; sessionId?: string }) {
  const session = hub.session(input.sessionId);
  session.touch();
  await session.view.settled();
  const mount = findMount(session, input.server);
  const { name, fields, mask } = mount.entry;
  if (!fields.pin) throw new Fault("invalid_request", `${name} is not pinned; give its entry "pin": true`);
  const changes = hub.pins.changes(session, mount);
  const shown = changes.map((each) => ({
    name: each.name,
    before: each.before && mask.text(each.before),
    after: mask.text(each.after),
  }));
  return { session, mount, changes, answer: { server: name, digest: digest(changes), changes: shown } };
}

export const CONTROL_ROUTES = [
  route(
    {
      method: "POST",
      url: "/api/toggle",
      summary: "Switch a server or one of its tools on or off",
      input: closed(
        {
          server,
          tool: name,
          enabled: flag,
          sessionId: about(name, "For this session alone; by default for everyone"),
        },
        "server",
        "enabled",
      ),
      output: LISTING,
      errors: ["unknown_session", "unknown_server", "unknown_tool", "storage_failed"],
    },
    (input, { hub }) => {
      const session = hub.session(input.sessionId);
      session.touch();
      toggle(hub, session, input, input.enabled);
      return settledListing(session);
    },
  ),

  route(
    {
      method: "GET",
      url: "/api/approve",
      summary: "A pinned server's tools that are new or changed",
      input: closed({ server, sessionId }, "server"),
      output: CHANGES,
      errors: ["unknown_session", "unknown_server"],
    },
    async (input, { hub }) => (await pending(hub, input)).answer,
  ),

  route(
    {
      method: "POST",
      url: "/api/approve",
      summary: "Accept a pinned server's new and changed tools",
      input: closed(
        { server, sessionId, digest: about(text, "Refuse if the changes are no longer those shown") },
        "server",
      ),
      output: CHANGES,
      errors: ["unknown_session", "unknown_server", "storage_failed"],
    },
    async (input, { hub }) => {
      const { session, mount, changes, answer } = await pending(hub, input);
      if ((input.digest ?? answer.digest) !== answer.digest)
        throw new Fault("invalid_request", "the tools changed again since they were shown; look at them again");
      hub.pins.approve(session, mount, changes);
      for (const each of hub.awake()) each.changed();
      return answer;
    },
  ),
];
