import { findProgram } from "../config/resolve/command.js";
import { type Entry, GROUPS } from "../config/entry.js";
import { about, closed, flag, listOf, oneOf, text, type Valid } from "../util/schema.js";
import { Narrowing } from "../mounts/policy/tool-filter.js";
import { route, sessionId } from "./route.js";

const server = closed(
  {
    name: text,
    group: oneOf(...GROUPS),
    variables: about(listOf(closed({ name: text, source: text }, "name", "source")), "Where each value comes from"),
    missingProgram: about(text, "Its command, if that is not on the path that it would get"),
    tools: listOf(closed({ name: text, exposed: text }, "name", "exposed")),
  },
  "name",
  "group",
  "variables",
  "tools",
);
const OUTPUT = closed(
  { servers: listOf(server), unloaded: about(flag, "Its workspace group was unloaded") },
  "servers",
  "unloaded",
);

export type Diagnosis = Valid<typeof OUTPUT>;

function missingProgram({ launch, mask }: Entry): string | undefined {
  if (launch.transport !== "stdio") return undefined;
  const path = launch.env.PATH ?? launch.launcher.PATH;
  return findProgram(launch.command, path) ? undefined : mask.config(launch.command);
}

export const DIAGNOSIS = route(
  {
    method: "GET",
    url: "/api/diagnosis",
    summary: "What the listing leaves out: each variable's source, missing programs, and the names that tools got",
    input: closed({ sessionId }),
    output: OUTPUT,
    errors: ["unknown_session"],
  },
  (input, { hub }): Diagnosis => {
    const session = hub.session(input.sessionId);
    const groups = hub.config.groups(session);
    const routes = session.groups ? session.view.routes("tools", Narrowing.NONE) : [];
    const entries = GROUPS.flatMap((group) => groups[group].entries.flatMap((each) => ("skip" in each ? [] : [each])));
    return {
      unloaded: session.isAgent && session.unloaded,
      servers: entries.map((entry) => ({
        name: entry.name,
        group: entry.group,
        variables: [...new Map(entry.supplied.map(({ variable, layer }) => [variable, layer.name]))].map(
          ([name, source]) => ({ name, source }),
        ),
        missingProgram: missingProgram(entry),
        tools: routes
          .filter(({ mountId }) => mountId === `${entry.group}:${entry.name}`)
          .map(({ item, exposed }) => ({ name: item.name, exposed })),
      })),
    };
  },
);
