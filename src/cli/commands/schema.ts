import { ALIASES, ENTRY_SCHEMA } from "../../config/file/fields.js";
import { about, mapOf } from "../../util/schema.js";
import { command } from "../command.js";

export default command("print the JSON Schema of .mcp.json, for editors")
  .examples("schema > mcp.schema.json")
  .action(() => console.log(JSON.stringify(fileSchema(), null, 2)));

/** Extends the schema that validates entries. `allowComments` and `allowTrailingCommas` are VS Code's keywords. */
function fileSchema(): object {
  const fields: Record<string, object> = ENTRY_SCHEMA.properties;
  const aliases = Object.entries(ALIASES).map(([alias, [field]]) => [
    alias,
    about(fields[field]!, `Another client's way to set "${field}"`),
  ]);
  const servers = about(mapOf({ $ref: "#/definitions/entry" }), "Servers by name");
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "Patchbay .mcp.json",
    allowComments: true,
    allowTrailingCommas: true,
    type: "object",
    properties: { mcpServers: servers, servers },
    definitions: { entry: { ...ENTRY_SCHEMA, properties: { ...fields, ...Object.fromEntries(aliases) } } },
  };
}
