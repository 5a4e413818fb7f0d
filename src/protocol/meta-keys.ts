/** The `_meta` keys of the modern era. */
export const META = {
  version: "io.modelcontextprotocol/protocolVersion",
  capabilities: "io.modelcontextprotocol/clientCapabilities",
  client: "io.modelcontextprotocol/clientInfo",
  level: "io.modelcontextprotocol/logLevel",
  server: "io.modelcontextprotocol/serverInfo",
  subscription: "io.modelcontextprotocol/subscriptionId",
} as const;

/** The keys of nearly every message. */
export const COMMON_KEYS =
  "jsonrpc id method params result name uri arguments _meta content type text progress progressToken"
    .split(" ")
    .concat(META.version, META.capabilities, META.client);
