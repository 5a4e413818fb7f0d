import { basename, delimiter, dirname, isAbsolute } from "node:path";
import { isWithin, realPath } from "../../util/paths.js";
import { isSameVariable, mergeVariables, spellingIn, SYSTEM, variableIn } from "../../util/system.js";
import { findProgram } from "./command.js";

export type Environment = Record<string, string | undefined>;

const anyOf = (...patterns: string[]) => new RegExp(`^(?:${patterns.join("|")})$`, "i");

/** What launchers need: path, home, locale, temp, proxy, certificate and registry settings. */
const LAUNCHER = anyOf(
  "PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|LANG|LANGUAGE|LC_\\w+|TMPDIR|TMP|TEMP|XDG_\\w+_(?:HOME|DIRS?)|XDG_RUNTIME_DIR",
  "(?:HTTPS?|ALL|NO)_PROXY|NODE_USE_ENV_PROXY",
  "NODE_EXTRA_CA_CERTS|SSL_CERT_(?:FILE|DIR)|(?:REQUESTS|CURL)_CA_BUNDLE|GIT_SSL_CAINFO|UV_NATIVE_TLS",
  "NPM_CONFIG_(?:REGISTRY|CACHE|CAFILE|PREFIX|(?:USER|GLOBAL)CONFIG|(?:HTTPS_|NO)?PROXY)|PIP_(?:(?:EXTRA_)?INDEX_URL|CERT)",
  "UV_(?:(?:DEFAULT_)?INDEX|INDEX_URL|(?:CACHE|TOOL|PYTHON_INSTALL)_DIR)|GOPROXY|PLAYWRIGHT_BROWSERS_PATH",
  "UV_(?:OFFLINE|FIND_LINKS|EXTRA_INDEX_URL|CONFIG_FILE|NO_CONFIG|EXCLUDE_NEWER)",
  "NPM_CONFIG_(?:PREFER_)?OFFLINE|PIP_(?:NO_INDEX|FIND_LINKS)",
  "NVM_DIR|VOLTA_HOME|ASDF_(?:DATA_)?DIR|MISE_DATA_DIR|(?:PY|RB)ENV_ROOT|(?:CARGO|RUSTUP|PNPM)_HOME|BUN_INSTALL",
  "PATHEXT|COMSPEC|SYSTEM(?:ROOT|DRIVE)|WINDIR|USER(?:NAME|PROFILE)|HOME(?:DRIVE|PATH)|(?:LOCAL)?APPDATA",
  "PROGRAM(?:FILES(?:\\(X86\\))?|DATA)|PROCESSOR_ARCHITECTURE",
);

const DISPLAY = anyOf(
  "(?:WAYLAND_)?DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS|XDG_(?:SESSION_TYPE|CURRENT_DESKTOP)|BROWSER|WSL_(?:DISTRO_NAME|INTEROP)",
);

const TOOLCHAIN = anyOf(
  "VIRTUAL_ENV|CONDA_(?:PREFIX|DEFAULT_ENV)|PYTHON(?:PATH|HOME)|(?:PY|RB|NOD)ENV_VERSION|UV_(?:PYTHON|PROJECT_ENVIRONMENT)",
  "NVM_BIN|NODE_PATH|ASDF_\\w+_VERSION|MISE_ENV|JAVA_HOME|DOTNET_ROOT|ANDROID_(?:HOME|SDK_ROOT)|DEVELOPER_DIR|SDKROOT",
  "(?:DY)?LD_LIBRARY_PATH",
  "GO(?:ROOT|PATH|TOOLCHAIN|FLAGS|PRIVATE)|RUSTUP_TOOLCHAIN|GEM_(?:HOME|PATH)|BUNDLE_GEMFILE|CUDA_(?:HOME|VISIBLE_DEVICES)",
);

/** These choose an account, a cluster or a database. None is a credential. */
const ACCOUNT = anyOf(
  "AWS_(?:(?:DEFAULT_)?(?:PROFILE|REGION)|(?:CONFIG|SHARED_CREDENTIALS)_FILE|ENDPOINT_URL(?:_\\w+)?)",
  "CLOUDSDK_(?:CONFIG|ACTIVE_CONFIG_NAME|CORE_(?:PROJECT|ACCOUNT)|COMPUTE_(?:REGION|ZONE))|GCLOUD_PROJECT",
  "GOOGLE_CLOUD_(?:(?:QUOTA_)?PROJECT|LOCATION|REGION)|AZURE_(?:CONFIG_DIR|(?:SUBSCRIPTION|TENANT)_ID)",
  "KUBECONFIG|KUBE_CONTEXT|HELM_(?:KUBECONTEXT|NAMESPACE)|DOCKER_(?:HOST|CONTEXT|CONFIG|TLS_VERIFY|CERT_PATH)|CONTAINER_HOST",
  "GH_(?:HOST|CONFIG_DIR)|GITLAB_HOST|GIT_CONFIG_GLOBAL|TF_WORKSPACE|VAULT_(?:ADDR|NAMESPACE)|OP_ACCOUNT",
  "CLOUDFLARE_ACCOUNT_ID|DATABRICKS_(?:HOST|CONFIG_PROFILE)|PG(?:SERVICE|HOST|PORT|DATABASE|USER)",
  "(?:NODE|RAILS|RACK|APP|MIX)_ENV|DJANGO_SETTINGS_MODULE|(?:ASPNETCORE|DOTNET)_ENVIRONMENT|SPRING_PROFILES_ACTIVE",
  "GIT_(?:AUTHOR|COMMITTER)_(?:NAME|EMAIL)",
);

/** These differ from one terminal or agent to the next, and say nothing about what a server should do. */
const INCIDENTAL = anyOf(
  "_|(?:OLD)?PWD|SHLVL|COLORTERM|COLUMNS|LINES|WINDOWID|STY|TMUX(?:_PANE)?|GPG_TTY|SSH_(?:TTY|CLIENT|CONNECTION)",
  "(?:DIRENV|TERM|ITERM|KITTY|WEZTERM|ALACRITTY|GNOME_TERMINAL|WT|VSCODE|XDG_SESSION)_\\w+",
  "CLAUDE(?:CODE|_PID|_PROJECT_DIR|_CODE_\\w+)|CODEX_(?:SESSION|THREAD)_ID|GEMINI_CLI(?:_\\w+)?|OPENCODE(?:_PID)?|(?:AI_)?AGENT",
);

/** A session's variable that lists others, which reach only the entries that name them. Gemini CLI treats secrets so. */
export const NAMED_ONLY = "PATCHBAY_NAMED_ONLY";

/** The words in the name of a variable that is likely to configure a server. */
const SETTING =
  /TOKEN|SECRET|PASS|KEY|CREDENTIAL|MCP|TOOL|READ_?ONLY|(?:^|_)(?:UR[LI]|DSN|ENDPOINT|ADDR(?:ESS)?|CONN(?:ECTION)?|API|PAT|TENANT|WORKSPACE|NAMESPACE|CLUSTER|STAGE|PROFILE|SITE|DOMAIN|BUCKET|REPO(?:SITORY)?|HOST|PORT|DB|DATABASE|SCHEMA|USER(?:NAME)?|ORG|TEAM|PROJECT|REGION|ACCOUNT|MODE|ENV|CONFIG|PATH|DIR|FILE|ROOT|(?:EN|DIS)ABLED?|ALLOW(?:ED)?|FEATURES?)S?(?:_|$)/i;

/**
 * Whether a variable that a server gets only by `"inheritEnv": true` may change its lists. The others, such as a task's
 * id, must not cost each agent a start of the server.
 */
export const mayShapeLists = (name: string, server: string): boolean =>
  ACCOUNT.test(name) ||
  SETTING.test(name) ||
  name.toUpperCase().startsWith(`${server.toUpperCase().replace(/\W/g, "_")}_`);

const isLauncher = (name: string) => LAUNCHER.test(name) || DISPLAY.test(name) || TOOLCHAIN.test(name);

export const pick = (env: Environment, wanted: (name: string, value: string) => boolean): Environment =>
  Object.fromEntries(Object.entries(env).filter(([name, value]) => value !== undefined && wanted(name, value)));

/** The variables that reach a stdio server although its entry does not name them. */
export const passedByDefault = (env: Environment): Environment =>
  pick(env, (name) => isLauncher(name) || ACCOUNT.test(name));

/** Those launcher variables for whose change a session's own server is restarted. */
export const toolchainAndDisplay = (env: Environment): Environment =>
  pick(env, (name) => TOOLCHAIN.test(name) || DISPLAY.test(name));

/** An environment without what may belong to the project in `folder`: accounts, toolchains and its part of the path. */
export function withoutProject(env: Environment, folder: string | undefined): Environment {
  const own = [folder, env.VIRTUAL_ENV, env.CONDA_PREFIX].flatMap((path) => path || []);
  const isGeneral = (path: string) =>
    isAbsolute(path) && !/node_modules[\\/]\.bin$/.test(path) && !own.some((each) => isWithin(each, path));
  const general = Object.entries(pick(env, (name) => LAUNCHER.test(name) || DISPLAY.test(name)));
  return Object.fromEntries(
    general.flatMap(([name, value = ""]) => {
      if (/^PATH$/i.test(name)) return [[name, value.split(delimiter).filter(isGeneral).join(delimiter)]];
      return isAbsolute(value) && !isGeneral(value) && !/^(?:HOME$|XDG_)/.test(name) ? [] : [[name, value]];
    }),
  );
}

/** An environment whose PATH leads to no program that a project around `folder` has installed, or names by a relative path. */
export function withoutProjectBins(env: Environment, folder: string): Environment {
  const name = spellingIn(env, "PATH");
  const isProjects = (path: string) =>
    !isAbsolute(path) ||
    (basename(path) === ".bin" &&
      basename(dirname(path)) === "node_modules" &&
      isWithin(realPath(dirname(dirname(path))), folder));
  const path =
    name &&
    env[name]
      ?.split(delimiter)
      .filter((each) => !isProjects(each))
      .join(delimiter);
  return name ? withNode({ ...env, [name]: path }) : env;
}

/** Ends a PATH that lacks `node` or `npx` with this process's own. A program started from the desktop has such a PATH. */
export function withNode(env: Environment): Environment {
  const name = spellingIn(env, "PATH") ?? "PATH";
  const path = env[name] || SYSTEM.defaultPath;
  const own = dirname(process.execPath);
  const isComplete = path.split(delimiter).includes(own) || (findProgram("node", path) && findProgram("npx", path));
  return isComplete ? env : { ...env, [name]: path ? path + delimiter + own : own };
}

/** The environments that a server may inherit from. */
export interface Environments {
  daemon: Environment;
  /** After a restart of the daemon only its names are known. */
  session: Environment | undefined;
}

export interface Inherited {
  /** The accounts, and what `inheritEnv` asks for. Sessions that differ in these never share a server. */
  chosen: Environment;
  launcher: Environment;
  /** The chosen and toolchain variables whose values a restart has lost. */
  lost: string[];
}

/** What a server inherits. With `daemonsLaunchers`, only the chosen variables come from the session. */
export function inherit(
  { daemon, session }: Environments,
  inheritEnv: boolean | string[] | undefined,
  daemonsLaunchers: boolean,
  system = SYSTEM,
): Inherited {
  const namedOnly = session?.[NAMED_ONLY]?.split(",") ?? [];
  const takesAll = inheritEnv === true;
  const isChosen = (name: string) =>
    (ACCOUNT.test(name) && inheritEnv !== false) ||
    (Array.isArray(inheritEnv)
      ? inheritEnv.some((each) => isSameVariable(each, name, system))
      : takesAll && !namedOnly.includes(name) && !isLauncher(name) && !INCIDENTAL.test(name));
  const hasValues = Object.values(session ?? {}).some((value) => value !== undefined);
  const basics = hasValues
    ? { PATH: variableIn(daemon, "PATH", system), HOME: daemon.HOME }
    : pick(daemon, (name) => LAUNCHER.test(name));
  const source = mergeVariables(session && !daemonsLaunchers ? [basics, pick(session, () => true)] : [daemon], system);
  return {
    chosen: pick(session ?? daemon, isChosen),
    launcher: withNode(pick(source, (name) => isLauncher(name) || (takesAll && INCIDENTAL.test(name)))),
    lost: Object.keys(session ?? {}).filter(
      (name) => session?.[name] === undefined && (isChosen(name) || (!daemonsLaunchers && TOOLCHAIN.test(name))),
    ),
  };
}
