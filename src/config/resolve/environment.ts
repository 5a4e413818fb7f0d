export type Environment = Record<string, string | undefined>;

/** What launchers need: path, home, locale, temp, proxy, certificate and registry settings. */
const LAUNCHER = new RegExp(
  `^(?:${[
    "PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|LANG|LANGUAGE|LC_\\w+|TMPDIR|TMP|TEMP|XDG_\\w+_(?:HOME|DIRS?)|XDG_RUNTIME_DIR",
    "(?:HTTPS?|ALL|NO)_PROXY|NODE_USE_ENV_PROXY",
    "NODE_EXTRA_CA_CERTS|SSL_CERT_(?:FILE|DIR)|(?:REQUESTS|CURL)_CA_BUNDLE|GIT_SSL_CAINFO|UV_NATIVE_TLS",
    "NPM_CONFIG_(?:REGISTRY|CACHE|CAFILE|USERCONFIG|(?:HTTPS_|NO)?PROXY)|PIP_(?:(?:EXTRA_)?INDEX_URL|CERT)",
    "UV_(?:(?:DEFAULT_)?INDEX|INDEX_URL|(?:CACHE|TOOL|PYTHON_INSTALL)_DIR)|GOPROXY|DOCKER_(?:HOST|CONTEXT)",
    "NVM_DIR|VOLTA_HOME|ASDF_(?:DATA_)?DIR|MISE_DATA_DIR|PYENV_ROOT|JAVA_HOME|DOTNET_ROOT",
    "PATHEXT|COMSPEC|SYSTEM(?:ROOT|DRIVE)|WINDIR|USER(?:NAME|PROFILE)|HOME(?:DRIVE|PATH)|(?:LOCAL)?APPDATA",
    "PROGRAM(?:FILES(?:\\(X86\\))?|DATA)|PROCESSOR_ARCHITECTURE",
  ].join("|")})$`,
  "i",
);

/** The part of an environment that every stdio server gets. */
export const launcherPart = (env: Environment): Environment => pick(env, (name) => LAUNCHER.test(name));

/** The part that an entry's `inheritEnv` asks for. */
export const inheritedPart = (env: Environment, inherit: boolean | string[] = false): Environment =>
  pick(env, (name) => (Array.isArray(inherit) ? inherit.includes(name) : inherit && !LAUNCHER.test(name)));

export const pick = (env: Environment, wanted: (name: string, value: string) => boolean): Environment =>
  Object.fromEntries(Object.entries(env).filter(([name, value]) => value !== undefined && wanted(name, value)));
