// The system's theme, until someone chooses the other.

const CHOICE = "streamproc-theme";

export function startTheme(button) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const theme = () => localStorage.getItem(CHOICE) ?? (system.matches ? "dark" : "light");
  const other = () => (theme() === "dark" ? "light" : "dark");
  const apply = () => {
    document.documentElement.dataset.theme = theme();
    button.textContent = other() === "dark" ? "Dark" : "Light";
    button.ariaLabel = `${button.textContent} theme`;
  };
  button.onclick = () => {
    localStorage.setItem(CHOICE, other());
    apply();
  };
  system.onchange = apply;
  apply();
}
