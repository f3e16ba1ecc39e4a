// Follows the theme chosen in Airflow, which keeps it in localStorage. With none, the style sheet follows the system.
function followTheme() {
  const theme = localStorage.getItem("theme");
  document.documentElement.style.colorScheme = theme === "light" || theme === "dark" ? theme : "";
}
followTheme();
addEventListener("storage", followTheme);
